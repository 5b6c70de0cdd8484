--- Requiring this module defines the highlight groups. A colour scheme may override any group.
local links = {
  RouseUser = "Title",
  RouseTool = "Function",
  RouseDim = "Comment",
  RouseBusy = "DiagnosticInfo",
  RouseOk = "DiagnosticOk",
  RouseError = "DiagnosticError",
  RouseQuestion = "DiagnosticWarn",
  RouseNotice = "DiagnosticInfo",
  RouseAdded = "Added",
  RouseRemoved = "Removed",
  RouseHeading = "@markup.heading",
  RouseStrong = "@markup.strong",
  RouseEmphasis = "@markup.italic",
  RouseCode = "Special",
  RouseLink = "@markup.link",
  RouseBullet = "@markup.list",
  RouseUsageHigh = "DiagnosticWarn",
  RouseUsageCritical = "DiagnosticError",
  RouseTab = "TabLine",
  RouseTabSelected = "TabLineSel",
}

local function define()
  for group, link in pairs(links) do
    vim.api.nvim_set_hl(0, group, { link = link, default = true })
  end
end

define()
vim.api.nvim_create_autocmd(
  "ColorScheme",
  { group = vim.api.nvim_create_augroup("rouse.highlights", {}), callback = define }
)
