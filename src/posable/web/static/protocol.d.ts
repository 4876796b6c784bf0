// Generated from web/protocol/ by `python -m posable.web.protocol.typescript`. Do not edit.

export type Point = [number, number];
export type Box = [number, number, number, number];

/** Makes a slider of a direction, which was uploaded as a latent. */
export interface AddDirectionSlider {
  type: "add_direction_slider";
  title: string;
  upload: string;
}

/** Keeps the current picture as a keyframe, at a time or after the others. It may set `only` some sliders. */
export interface AddKeyframe {
  type: "add_keyframe";
  time?: number | null;
  only?: Array<string>;
}

/** Starts a job that makes a slider for each control of an uploaded rig. */
export interface AddRig {
  type: "add_rig";
  upload: string;
}

/** Starts a job that makes a slider from two uploaded sets of example pictures. */
export interface AddSlider {
  type: "add_slider";
  title: string;
  low: string;
  high: string;
}

/** Makes a slider of the last step. */
export interface AddStepSlider {
  type: "add_step_slider";
  title: string;
}

/** Takes back the active drag, if there is one. */
export interface CancelDrag {
  type: "cancel_drag";
}

/** Stops one job. It does nothing if that job has ended already. */
export interface CancelJob {
  type: "cancel_job";
  job: string;
}

/** Gives a keyframe another time, easing or hold. */
export interface ChangeKeyframe {
  type: "change_keyframe";
  index: number;
  time?: number | null;
  easing?: "smooth" | "linear" | "ease-in" | "ease-out" | "step" | null;
  hold?: number | null;
}

/** Removes the mask, so that changes apply to the whole picture again. */
export interface ClearMask {
  type: "clear_mask";
}

/** Replaces the keyframes by those of an uploaded session, made on the current picture. */
export interface CopyMotion {
  type: "copy_motion";
  upload: string;
}

/** Starts a job that ends in a download of an animation. `of` is "keyframes", "step" or a slider's name. With `drive`,
 * the id of an uploaded video or set of pictures, the pose follows that instead: the first `seconds` of a video, or
 * the pictures spread over that time. */
export interface ExportAnimation {
  type: "export_animation";
  suffix: ".gif" | ".webp" | ".mp4" | ".zip";
  of?: string | null;
  drive?: string | null;
  seconds?: number;
  between?: [number, number] | null;
}

/** Asks for a download of the current latent, as an .npz file. */
export interface ExportLatent {
  type: "export_latent";
}

/** Asks for a download of the current picture at full size. */
export interface ExportPicture {
  type: "export_picture";
  suffix: ".png" | ".jpg";
}

/** Asks for a download of a session file. Unless it is to be `whole`, it holds no photo but the open one. */
export interface ExportSession {
  type: "export_session";
  whole?: boolean;
}

/** Drops the corrections of a photo's subject, for the one that was found. */
export interface FindSubject {
  type: "find_subject";
}

/** Makes a keyframe the current picture. */
export interface GoToKeyframe {
  type: "go_to_keyframe";
  index: number;
}

/** Goes to any step of the history. */
export interface GoToStep {
  type: "go_to_step";
  index: number;
}

/** Begins a drag of these points, while the pins stay in place. `action` is what the history will call it. If a drag of
 * one point has a `number`, its frames carry its predicted motion, under that number. */
export interface Grab {
  type: "grab";
  points: Array<[number, number]>;
  pins?: Array<[number, number]>;
  method?: "auto" | "solver" | "transformer";
  action?: "Drag" | "Zoom" | "Arrows";
  number?: number | null;
}

/** Gives the active drag one new target for each of its points. */
export interface Move {
  type: "move";
  targets: Array<[number, number]>;
  zoom?: number;
}

/** Adds one brush stroke to the mask or to a photo's subject, or erases one. `radius` is a fraction of the picture's
 * longer side. A stroke that is too long for one message comes in several, of which all but the last have
 * `goes_on`. */
export interface Paint {
  type: "paint";
  points: Array<[number, number]>;
  radius: number;
  erase?: boolean;
  on?: "mask" | "subject";
  goes_on?: boolean;
}

/** Brings back what `undo` took. */
export interface Redo {
  type: "redo";
}

/** Takes the pose, the look or both from a seed, or from a fresh seed if none is given. */
export interface Redraw {
  type: "redraw";
  part: "pose" | "look" | "picture";
  seed?: number | null;
}

/** Fits the open photo again, inside `crop` or else wherever the model finds its subject. */
export interface Refit {
  type: "refit";
  crop?: [number, number, number, number] | null;
  angle?: number;
  tune?: boolean;
}

/** Ends the active drag or slider movement, which becomes one step of the history. Movements in a row that have the
 * same `series`, such as the key presses on one slider, share one step. */
export interface Release {
  type: "release";
  series?: number | null;
}

/** Removes one keyframe. */
export interface RemoveKeyframe {
  type: "remove_keyframe";
  index: number;
}

/** Removes a slider that the user made. */
export interface RemoveSlider {
  type: "remove_slider";
  name: string;
}

/** Gives a slider a title. An empty title restores the model's own. */
export interface RenameSlider {
  type: "rename_slider";
  name: string;
  title: string;
}

/** Sets the truncation and the class. The changes up to the next `release` are one step of the history. */
export interface Reseed {
  type: "reseed";
  truncation: number;
  label: number | null;
}

/** Takes over the exports and sliders that this tab left unfinished in other work. */
export interface ResumeJobs {
  type: "resume_jobs";
  work: string;
}

/** Sets one of the subject's angles. The changes up to the next `release` are one step of the history. */
export interface Rotate {
  type: "rotate";
  angle: "yaw" | "pitch" | "roll";
  degrees: number;
}

/** Shows the timeline at a time. The changes up to the next `release` are one step of the history. */
export interface Scrub {
  type: "scrub";
  time: number;
}

/** Replaces the pins and the arrows that are drawn on the picture. */
export interface SetMarks {
  type: "set_marks";
  pins: Array<[number, number]>;
  arrows: Array<[[number, number], [number, number]]>;
}

/** Sets a slider. The changes up to the next `release` are one step of the history. */
export interface Slide {
  type: "slide";
  name: string;
  value: number;
}

/** Moves, scales and rotates what is inside a box. With `only`, the rest of the picture stays as it is. */
export interface Transform {
  type: "transform";
  box: [number, number, number, number];
  move: [number, number];
  scale: number;
  angle: number;
  only: boolean;
  pins?: Array<[number, number]>;
  method?: "auto" | "solver" | "transformer";
}

/** Takes back the latest change of the pins, arrows or mask on this step, or else the step. */
export interface Undo {
  type: "undo";
}

/** Shows an uploaded latent. */
export interface UseLatent {
  type: "use_latent";
  upload: string;
}

/** Opens an uploaded photo, or takes its pose (geometry) or its look (appearance). */
export interface UsePhoto {
  type: "use_photo";
  upload: string;
  use: "open" | "geometry" | "appearance";
}

/** Brings the whole subject nearer, with a factor above 1, or sends it away. */
export interface Zoom {
  type: "zoom";
  factor: number;
  pins?: Array<[number, number]>;
  method?: "auto" | "solver" | "transformer";
}

export type Command =
  | Grab
  | Move
  | Release
  | CancelDrag
  | Zoom
  | Transform
  | SetMarks
  | Paint
  | ClearMask
  | Slide
  | RenameSlider
  | Redraw
  | Reseed
  | UsePhoto
  | Refit
  | Undo
  | Redo
  | GoToStep
  | AddKeyframe
  | GoToKeyframe
  | RemoveKeyframe
  | ExportPicture
  | ExportAnimation
  | ExportSession
  | ExportLatent
  | FindSubject
  | UseLatent
  | AddSlider
  | RemoveSlider
  | CancelJob
  | ResumeJobs
  | Rotate
  | AddStepSlider
  | AddDirectionSlider
  | AddRig
  | ChangeKeyframe
  | Scrub
  | CopyMotion;

/** A finished export, which the page fetches once. `omitted` says what a session file leaves out. */
export interface Download {
  id: string;
  name: string;
  omitted: string | null;
  warning: string | null;
}

/** Where a drag's points are now, how they scaled and turned, and the worst miss of a point and of a pin. */
export interface DragStatus {
  points: Array<[number, number]>;
  worst_error: number;
  worst_pin_drift: number;
  scale: number;
  angle: number;
  has_moved: boolean;
  ended: boolean;
  motion: Motion | null;
}

/** How the model was fitted to the open photo. */
export interface Fit {
  id: string;
  crop: [number, number, number, number];
  angle: number;
  others: Array<[[number, number, number, number], number]>;
  stage: string;
  is_poor: boolean;
}

/** The editor's state after a command, or after one step of a drag or job. If the picture has changed, it arrives just
 * before the frame as a binary message, in JPEG if `is_lossy`, or PNG. `state` is null while it is unchanged.
 * `handled` counts the commands that were carried out on this connection, `busy` says that more frames will follow
 * unasked, and `error` says why the last command was refused. `poor_fit` is the warning about a fit that has just
 * ended, and `warning` any other. */
export interface Frame {
  type: "frame";
  handled: number;
  busy: boolean;
  is_sketch: boolean;
  is_lossy: boolean;
  angles: Record<string, number>;
  slider_values: Record<string, number>;
  drag: DragStatus | null;
  state: State | null;
  jobs: Array<Job>;
  downloads: Array<Download>;
  error: string | null;
  poor_fit: string | null;
  warning: string | null;
}

/** Says that the tab's work is open. `problems` says why the work that was asked for could not be opened. */
export interface Hello {
  type: "hello";
  work: string;
  model: ModelInfo;
  problems: Array<string>;
  limits: UploadLimits;
  has_mp4: boolean;
  key_zoom_rate: number;
  max_zoom: number;
  max_title: number;
}

/** What each step did, from the oldest, and the index of the current step. */
export interface History {
  steps: Array<string>;
  position: number;
  can_undo: boolean;
  can_redo: boolean;
}

/** A photo fit, an export or the making of a slider that is running. `progress` goes from 0 to 1. */
export interface Job {
  id: string;
  title: string;
  progress: number;
  frames: number;
}

/** One keyframe. A new `id` tells the page to fetch its picture again. `only` has names of sliders and angles. */
export interface Key {
  id: string;
  time: number;
  easing: "smooth" | "linear" | "ease-in" | "ease-out" | "step";
  hold: number;
  only: Array<string>;
}

/** The picture's full size, the size at which the stage shows it, and the id of its photo, if it has one. */
export interface Layout {
  size: [number, number];
  shown: [number, number];
  photo: string | null;
}

/** The facts about a tab's model that the page builds its controls from. `sliders` are the model's own. `angle_ranges`
 * has the least and the greatest yaw, pitch and roll. Both are 0 for a motion that the model lacks. */
export interface ModelInfo {
  key: string;
  title: string;
  size: [number, number];
  classes: number;
  credit: string;
  license: string;
  assumptions: Array<string>;
  has_transformer: boolean;
  angle_ranges: Record<string, [number, number]>;
  sliders: Array<SliderInfo>;
}

/** How a held picture, which was solved for `target`, is expected to move as the pointer goes on from there. A grid of
 * `size` covers `box`. `cells` is the Base64 of five little-endian 16-bit numbers for each cell, row by row, in
 * which `one` stands for 1: the cell's move (x, y) for a move of the pointer along x, the same along y, and how
 * free it is to change. A move of more than `reach` pixels would fold the picture. */
export interface Motion {
  number: number;
  target: [number, number];
  reach: number;
  box: [number, number, number, number];
  size: [number, number];
  one: number;
  cells: string;
}

/** Says that the tab's model is being measured, which is done once, and how far that has come, from 0 to 1. */
export interface Preparing {
  type: "preparing";
  progress: number;
}

/** The truncation and the class that seeds are drawn with. */
export interface Sampling {
  truncation: number;
  label: number | null;
}

/** The outcome of an attempt to write the work to disk. `covers` counts the commands on this connection whose results
 * are safe, and `problem` says why the attempt failed. `exists` is false for new work that has not been changed, as
 * that is never written. */
export interface SaveStatus {
  type: "save_status";
  covers: number;
  exists: boolean;
  problem: string | null;
}

/** One slider of the model. `effect` is how much it changes the picture, relative to the strongest slider. Beyond its
 * `ends` the picture would break. One that `is_named` has a known meaning, as every control has. */
export interface SliderInfo {
  name: string;
  kind: "geometry" | "appearance";
  effect: number;
  ends: [number, number];
  is_named: boolean;
  is_control: boolean;
}

/** Everything on the page that seldom changes. A new id tells the page to fetch that small picture again. */
export interface State {
  layout: Layout;
  fit: Fit | null;
  mask: string | null;
  subject: Subject | null;
  pins: Array<[number, number]>;
  arrows: Array<[[number, number], [number, number]]>;
  history: History;
  keyframes: Array<Key>;
  seconds: number;
  sampling: Sampling;
  added_sliders: Array<SliderInfo>;
  titles: Record<string, string>;
}

/** The subject of the open photo. Its `id` changes with each step, as a drag moves it. */
export interface Subject {
  id: string;
  is_corrected: boolean;
}

/** The largest upload of each kind, in bytes. */
export interface UploadLimits {
  photo: number;
  pictures: number;
  session: number;
  model: number;
  data: number;
  sliders: number;
}

export type Reply =
  | Preparing
  | Hello
  | Frame
  | SaveStatus;

/** The models and the kept work, with the room that each takes on disk. */
export interface Library {
  models: Array<LibraryModel>;
  work: Array<LibraryWork>;
}

/** A model that work can be begun on. `bytes` and `time` are those of its copy in the work folder, if any. */
export interface LibraryModel {
  key: string;
  title: string;
  bytes: number | null;
  time: number | null;
  needed_by: number;
}

/** A run, with when it last changed and the room that it takes together with its pictures. */
export interface LibraryRun {
  run: Run;
  time: number;
  bytes: number;
}

/** One piece of kept work. `time` is when it was last saved, in seconds since 1970. */
export interface LibraryWork {
  id: string;
  title: string;
  time: number;
  bytes: number;
}

/** One training run. `sampled_step` is that of its sheet of samples, and `folder` is where it is on the server. */
export interface Run {
  id: string;
  title: string;
  state: "new" | "training" | "stopping" | "stopped" | "finished";
  folder: string;
  has_model: boolean;
  fit: string;
  mirror: boolean;
  minutes: number;
  survey: Survey | null;
  activity: string;
  seconds_left: number | null;
  sampled_step: number | null;
  warnings: Array<string>;
  verdict: string | null;
  problem: string | null;
}

/** The runs that were begun in the page, from the latest. */
export interface Runs {
  runs: Array<LibraryRun>;
}

/** What `posable check` found in the job's data. Only the first of the skipped files have their reason here. */
export interface Survey {
  pictures: number;
  skipped: number;
  reasons: Array<string>;
  notes: Array<string>;
}

/** The id under which the server holds an uploaded photo, video, set of pictures, model, latent or session. */
export interface Uploaded {
  id: string;
  is_latent: boolean;
}

export type ResponseBody =
  | Library
  | Runs
  | Uploaded;
