"""Editing a picture or a photo. It knows the generator interface and no architecture.

An `Edit` is immutable data: a latent, a pose field if the latent has none, the sliders' values, any masked layers and,
for a photo, its `Inversion` and the edits of its other subjects. A `Session` holds edits as its history and keyframes,
and keeps the photos that are not shown in private temporary files. A `Renderer` draws an edit, and its `PhotoChanges`
work out what that does to a photo. The `GestureController` holds the one change that is in progress.

Coordinates here are normalised by the longer side of the model's picture, and turn with a photo's crop. A `Viewport`
converts the user's pixels.
"""
