local visits, seed, x, y, count = {}, 9, 0, 0, 0
for _ = 1, 300000 do
  seed = seed * 16807 % 2147483647
  local way = seed // 8 % 4
  if way == 0 then x = x + 1 elseif way == 1 then x = x - 1 elseif way == 2 then y = y + 1 else y = y - 1 end
  local cell = x .. "," .. y
  if visits[cell] then visits[cell] = visits[cell] + 1 else visits[cell] = 1 end
end
for _ in pairs(visits) do count = count + 1 end
print(count)
