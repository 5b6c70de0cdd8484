--- The addresses of commits, directories and files on the sites that host repositories.
local config = require("rouse.config")
local task = require("rouse.git.task")

local M = {}

local KNOWN_HOSTS = {
  ["github.com"] = "github",
  ["ssh.github.com"] = { kind = "github", url = "https://github.com" },
  ["gitlab.com"] = "gitlab",
  ["altssh.gitlab.com"] = { kind = "gitlab", url = "https://gitlab.com" },
  ["bitbucket.org"] = "bitbucket",
  ["altssh.bitbucket.org"] = { kind = "bitbucket", url = "https://bitbucket.org" },
  ["codeberg.org"] = "forgejo",
  ["git.sr.ht"] = "sourcehut",
}

--- `source` turns off the rendering of Markdown and its like, whose pages have no lines to point at.
---@type table<string, { commit: string, tree: string, blob: string, line: string, lines: string, source: string }>
local KINDS = {
  github = {
    commit = "/commit/%s",
    tree = "/tree/%s/%s",
    blob = "/blob/%s/%s",
    line = "#L%d",
    lines = "#L%d-L%d",
    source = "?plain=1",
  },
  gitlab = {
    commit = "/-/commit/%s",
    tree = "/-/tree/%s/%s",
    blob = "/-/blob/%s/%s",
    line = "#L%d",
    lines = "#L%d-%d",
    source = "?plain=1",
  },
  bitbucket = {
    commit = "/commits/%s",
    tree = "/src/%s/%s",
    blob = "/src/%s/%s",
    line = "#lines-%d",
    lines = "#lines-%d:%d",
    source = "",
  },
  forgejo = {
    commit = "/commit/%s",
    tree = "/src/commit/%s/%s",
    blob = "/src/commit/%s/%s",
    line = "#L%d",
    lines = "#L%d-L%d",
    source = "?display=source",
  },
  sourcehut = {
    commit = "/commit/%s",
    tree = "/tree/%s/item/%s",
    blob = "/tree/%s/item/%s",
    line = "#L%d",
    lines = "#L%d-%d",
    source = "?view-source",
  },
}
local RENDERED = vim.split("adoc asciidoc csv ipynb markdown md mdx org pod rdoc rst svg textile tsv", " ")

--- The site's address for a remote, and its kind. A name and password in the remote are left out.
---@param remote string
---@return string, string
local function site(remote)
  local scheme, authority, path = remote:match("^([%w+]+)://([^/]+)/(.*)")
  if not scheme then
    authority, path = remote:match("^([^/:]+):/?(.*)")
  end
  task.need(authority, "the remote is a directory, which has no web page")
  local host, port = authority:gsub("^.*@", ""):lower():match("^([^:]*)(.*)")
  local forge = config.get().git_hosts[host] or KNOWN_HOSTS[host]
  task.need(forge, ("%s is not a known host; name its kind in vim.g.rouse.git_hosts"):format(host))
  forge = type(forge) == "table" and forge or { kind = forge }
  task.need(KINDS[forge.kind], ("the kind of %s must be github, gitlab, bitbucket, forgejo or sourcehut"):format(host))
  local is_web = scheme == "http" or scheme == "https"
  local base = forge.url or (is_web and scheme .. "://" .. host .. port or "https://" .. host)
  return base:gsub("/+$", "") .. "/" .. path:gsub("/+$", ""):gsub("%.git$", ""), forge.kind
end

---@param remote string Its URL.
---@param object rouse.Object
---@param range? [integer, integer]
---@return string
function M.link(remote, object, range)
  local base, kind = site(remote)
  local forms = KINDS[kind]
  local path = (object.path or ""):gsub("[^%w/._~-]", function(byte)
    return ("%%%02X"):format(byte:byte())
  end)
  local link = base .. forms[object.kind]:format(object.revision, path):gsub("/item/$", ""):gsub("/$", "")
  if range and object.kind == "blob" then
    local source = vim.list_contains(RENDERED, (path:match("%.(%a+)$") or ""):lower()) and forms.source or ""
    link = link .. source .. (range[1] == range[2] and forms.line or forms.lines):format(range[1], range[2])
  end
  return link
end

return M
