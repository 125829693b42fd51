-- The README's links lead into nbs/; on the site they lead to the pages.
function Link(link)
  link.target = link.target:gsub("^nbs/(.*)%.ipynb", "%1.html")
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

