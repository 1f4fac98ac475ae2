local inside = 0
for row = 0, 299 do
  for column = 0, 299 do
    local cx, cy = column / 100.0 - 2.0, row / 100.0 - 1.5
    local x, y, turns = 0.0, 0.0, 0
    while turns < 100 and x ^ 2 + y ^ 2 < 4.0 do
      x, y = x * x - y * y + cx, 2.0 * x * y + cy
      turns = turns + 1
    end
    inside = inside + math.floor(turns / 100.0)
  end
end
print(inside)
