# Every key and its default is declared in a dataclass; `worldmodel info` prints them all. Later groups win.
defaults:
  - schema
  - encoder: null
  - dynamics: null
  - preset: null
  - cycle: null
  - _self_
