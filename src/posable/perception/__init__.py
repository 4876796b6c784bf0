"""Other people's pretrained networks and trackers, behind small interfaces."""
