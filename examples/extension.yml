base: lua51
globals:
  rouse:
    any: true
