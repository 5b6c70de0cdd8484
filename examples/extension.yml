base: lua53
globals:
  rouse:
    any: true
