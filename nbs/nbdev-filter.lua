-- nbdev writes "source" links as /blob/...; they get the repository's address, or go while there is none.
local repository = (os.getenv("PROCPLAN_REPOSITORY") or ""):gsub("%.git$", "")

function Link(link)
  -- nbdev also links a word such as `retrieval` to a study's experiment of that name, which the site doesn't show.
  if link.target:find("study_[%w_]+%.html#") then return link.content end
  -- The README's links lead into nbs/; on the site they lead to the pages.
  local page = link.target:match("nbs/([%w_/]+)%.")
  if page and not link.target:find("/blob/") then
    link.target = page .. ".html"
    return link
  end
  local path = link.target:match("^%.?(/blob/.*)")
  if not path then return nil end
  if repository == "" then return {} end
  link.target = repository .. path
  return link
end

-- The README's picture is in nbs/ too.
function Image(image)
  image.src = image.src:gsub("^nbs/", "")
  return image
end

-- Quarto loads jQuery and require.js from a CDN for any notebook with an HTML output. None of ours needs them.
function Meta(meta)
  local includes = meta["header-includes"]
  if not includes then return nil end
  meta["header-includes"] = includes:map(function(include)
    return pandoc.Blocks(include):walk({
      RawBlock = function(block)
        block.text = block.text:gsub('<script src="https://cdn[^>]*></script>', "")
        block.text = block.text:gsub("<script[^>]*>define%('jquery'[^<]*</script>", "")
        return block
      end,
    })
  end)
  return meta
end

-- nbdev spells each type in a signature with its module, which is `__main__` for the page's own.
function CodeBlock(block)
  if block.classes:includes("cell-code") or not block.text:match("^%s*def ") then return nil end
  for _, module in ipairs({ "__main__", "collections%.abc", "typing", "pathlib", "procplan%.[%l_.]+" }) do
    block.text = block.text:gsub(module .. "%.(%u)", "%1")
  end
  return block
end
