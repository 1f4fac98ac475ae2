local SIZE, min = 900, math.min
local function distance(a, b)
  local rows = {}
  for i = 0, SIZE do
    local row = {}
    for j = 1, SIZE + 1 do row[j] = i end
    rows[i + 1] = row
  end
  for j = 0, #b do rows[1][j + 1] = j end
  for i = 1, #a do
    for j = 1, #b do
      local cost = a[i] == b[j] and 0 or 1
      rows[i + 1][j + 1] = min(min(rows[i][j + 1], rows[i + 1][j]) + 1, rows[i][j] + cost)
    end
  end
  return rows[#rows][SIZE + 1]
end
local a, b = {}, {}
for i = 0, SIZE - 1 do a[i + 1] = i * i % 7; b[i + 1] = i * 5 % 11 end
print(distance(a, b))
