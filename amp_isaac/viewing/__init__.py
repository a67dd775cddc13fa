"""Drawing a character: in a window, in a browser or to a video. None of it touches an engine."""
