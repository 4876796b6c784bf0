import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from short_runs import logged
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import posable
from posable.training.callbacks.charts import line_chart


def test_a_run_can_be_followed_in_its_log_in_tensorboard_and_in_its_report(finished):
    events = EventAccumulator(str(finished)).Reload()
    page = (finished / "report.html").read_text()
    for stage, name in (("generator", "discriminator"), ("transformer", "latent_error"), ("encoder", "reconstruction")):
        values = {row["step"]: row[name] for row in logged(finished) if row["stage"] == stage and name in row}
        assert {10, 20} <= values.keys()
        assert {event.step: event.value for event in events.Scalars(f"{stage}/{name}")} == pytest.approx(values)
        assert f'alt="{name}, last {values[20]:.3g}" src="{line_chart(values)}"' in page
    weakest = posable.load(finished).generator.geometry.lengths.square().min()
    assert f'alt="geometry, last {weakest:.3g}"' in page
    sheets = re.findall('src="(?!data:)(.*?)"', page)
    assert sheets == ["samples.png", "nearest.png", "drags.png", "encodings.png"]
    assert all((finished / name).is_file() for name in sheets)


def test_a_chart_draws_its_own_curve_and_scale():
    line_chart({1: 5000.0})  # the figure is reused
    svg = ElementTree.fromstring(base64.b64decode(line_chart({0: 0.0, 10: 4.0, 40: 1.0}).partition(",")[2]))
    (line,) = (path for path in svg.iterfind(".//{*}path[@clip-path]"))
    points = np.array(re.findall(r"[0-9.]+", line.get("d")), float).reshape(-1, 2)
    offsets = points - points[0]
    assert offsets / abs(offsets).max(0) == pytest.approx(np.array([[0, 0], [0.25, -1], [1, -0.25]]), abs=1e-3)
    assert {"4", "40"} <= {text.text for text in svg.iterfind(".//{*}text")}
