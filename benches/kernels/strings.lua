local total = 0
for i = 0, 59999 do
  local line = "item " .. i .. ", " .. i % 97 .. " ," .. "tag" .. i % 13
  local fields = {}
  for field in line:gmatch("[^,]+") do fields[#fields + 1] = field end
  local count = fields[2]:match("^%s*(.-)%s*$")
  total = total + tonumber(count) + line:find("tag", 1, true) - 1
  local name = fields[1]:upper()
  for at = 1, #name do if name:byte(at) == 73 then total = total + 1 end end
end
print(total)
