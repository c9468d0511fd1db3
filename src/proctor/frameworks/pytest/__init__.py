"""pytest, watched through a plug-in of ours."""
