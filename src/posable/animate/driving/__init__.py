"""Following a performance: a tracker reads each frame of some footage, and a puppet acts that out."""
