local function grow(depth)
  if depth == 0 then return {size = depth + 1} end
  return {left = grow(depth - 1), right = grow(depth - 1)}
end
local function weigh(tree)
  if tree.left == nil then return tree.size end
  return 1 + weigh(tree.left) + weigh(tree.right)
end
local total = 0
for _ = 1, 60 do total = total + weigh(grow(12)) end
print(total)
