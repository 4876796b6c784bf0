"""Driving a picture's pose from a video or a sequence of pictures."""
