-- The demo's Neovim: rouse from this checkout, its statusline, and a first message ready to send.
vim.opt.runtimepath:prepend(vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h"))
vim.g.rouse = { binary = "rouse", width = 0.55, prompt_height = 2 }

vim.o.number = true
vim.o.wrap = false
vim.o.laststatus = 3
vim.o.statusline = " rouse demo · scripted model · :qa! leaves%=%{%v:lua.require'rouse'.statusline()%} "

vim.api.nvim_create_autocmd("VimEnter", {
  nested = true,
  callback = function()
    vim.cmd.Agent()
    vim.api.nvim_set_current_line("Fix the failing test")
  end,
})
