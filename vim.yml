base: lua51
globals:
  vim:
    any: true
  # libuv returns its own message as a second result.
  assert:
    args:
      - type: any
      - type: any
        required: false
