local sets = {parent = {}, groups = 50000}
function sets:root(at)
  while self.parent[at] ~= at do
    self.parent[at] = self.parent[self.parent[at]]
    at = self.parent[at]
  end
  return at
end
function sets:unite(a, b)
  a, b = self:root(a), self:root(b)
  if a ~= b then self.parent[a] = b; self.groups = self.groups - 1 end
end
for i = 0, 49999 do sets.parent[i] = i end
local seed, total = 5, 0
for _ = 1, 400000 do
  seed = seed * 16807 % 2147483647
  sets:unite(seed % 50000, seed // 50000 % 50000)
  total = total + sets.groups
end
print(total)
