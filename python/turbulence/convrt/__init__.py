"""ConVRT as published: a video as one content field, seen through a deformation of low rank in time."""
