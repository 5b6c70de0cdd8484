rouse.tool({
  name = "lookup",
  description = "Looks a word up in the background",
  run = function(_, ctx)
    ctx.background(function()
      ctx.exec([[read -r _ < "$HOME/lookup.gate"]])
      return "found 3 meanings"
    end, { name = "dictionary" })
    return "Looking it up."
  end,
})
