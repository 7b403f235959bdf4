# @package _global_
perception:
  backbone: {name: facebook/dinov2-base, revision: f9e44c814b77203eaa57a6bdbbd535f21ede1415}
  backbone_width: 768
  parts: {embed_width: 1536}
