# Every key and its default is declared in a dataclass; `worldmodel info` prints them all.
defaults:
  - schema
  - dynamics: null
  - preset: null
  - _self_
