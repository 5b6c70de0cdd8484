--- Every function that the host may call, by the name that the host uses.
--- Each loads on its first call, so that connecting stays cheap.

---@type table<string, [string, string]> A module, and one of its functions.
return {
  ["buffers.clashed"] = { "rouse.editor.buffers", "clashed" },
  ["buffers.follow"] = { "rouse.editor.buffers", "follow" },
  ["buffers.merged"] = { "rouse.editor.buffers", "merged" },
  ["buffers.offer_save"] = { "rouse.editor.buffers", "offer_save" },
  ["buffers.replace"] = { "rouse.editor.buffers", "replace" },
  ["buffers.unsaved"] = { "rouse.editor.buffers", "unsaved" },
  ["dialog.input"] = { "rouse.ui.dialog", "input" },
  ["dialog.select"] = { "rouse.ui.dialog", "select" },
  ["git.prompts.edit"] = { "rouse.git.prompts", "edit" },
  ["git.prompts.secret"] = { "rouse.git.prompts", "secret" },
  ["git.run.progress"] = { "rouse.git.run", "progress" },
  ["git.run.wants_terminal"] = { "rouse.git.run", "wants_terminal" },
  ["language.introduced"] = { "rouse.editor.language", "introduced" },
  ["language.query"] = { "rouse.editor.language", "query" },
  ["language.watch"] = { "rouse.editor.language", "watch" },
}
