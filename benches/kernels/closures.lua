local function map(items, f)
  local mapped = {}
  for i, item in ipairs(items) do mapped[i] = f(item) end
  return mapped
end
local function filter(items, f)
  local kept = {}
  for _, item in ipairs(items) do if f(item) then kept[#kept + 1] = item end end
  return kept
end
local function reduce(items, f, total)
  for _, item in ipairs(items) do total = f(total, item) end
  return total
end
local calls, numbers, total = 0, {}, 0
for i = 0, 1999 do numbers[i + 1] = i * 7919 % 2003 end
for scale = 1, 100 do
  local scaled = map(numbers, function(n) calls = calls + 1; return n * scale end)
  local kept = filter(scaled, function(n) return n % 3 ~= 0 end)
  total = total + reduce(kept, function(sum, n) return sum + n end, 0)
  if scale % 5 == 0 then
    table.sort(scaled, function(a, b) return a % 1000 < b % 1000 end)
    total = total + scaled[1001] % 1000
  end
end
print(total + calls)
