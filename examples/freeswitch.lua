-- Holds the whole dialogue. Run it with <action application="lua" data="freeswitch.lua"/>.
-- It needs the curl program, and mod_callcenter for queue: targets.
local router = "http://127.0.0.1:8000/v1/routers/bank"
local curl = "curl -sf -m 15 -K /etc/freeswitch/callrouter.curl" -- holds: user = "ivr:IVR_KEY"
local context, profile = "default", "external" -- these dial tel: and sip: targets
local rescue = "100" -- takes the call if the service cannot be reached

local file = ("/tmp/callrouter-%s.wav"):format(session:get_uuid())
local key = ""

function on_input(_, kind, input)
  if kind ~= "dtmf" then return "" end
  key = key .. input.digit
  return "break"
end

local function encode(text)
  return ((text or ""):gsub("[^%w]", function(char) return ("%%%02X"):format(char:byte()) end))
end

local function decode(text)
  return (text:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end

-- The next step, or nil if the service gives none.
local function ask(query, options)
  local pipe = io.popen(("%s -X POST %s '%s/asterisk?%s'"):format(curl, options or "", router, query))
  local step = {}
  for name, value in pipe:read("*a"):gmatch("([%w_]+)=([^&]*)") do step[name] = decode(value) end
  pipe:close()
  return step.state and step
end

local function play(step)
  os.remove(file)
  os.execute(("%s -o %s '%s/asterisk/prompt?state=%s'"):format(curl, file, router, step.state))
  key = ""
  session:streamFile(file)
end

local function get_recorded_seconds()
  local recording = io.open(file, "rb")
  if not recording then return 0 end
  local header, size = recording:read(32), recording:seek("end")
  recording:close()
  if size <= 44 then return 0 end
  local low, middle, high = header:byte(29, 31) -- the WAV header's bytes per second
  return size / (low + 256 * middle + 65536 * high)
end

-- A recording ends after 2 s of silence, even before a word. Such a one is made again.
-- It stays at the codec's rate: `record_sample_rate` would cut those 2 s to 0.3 s on an Opus call.
local function record(step)
  for _ = 1, tonumber(step.silences) do
    if key ~= "" or not session:ready() then return end
    session:recordFile(file, 30, 200, 2)
    if get_recorded_seconds() > 2.2 then return end
  end
end

local function brief(step)
  local headers = { call_id = "Call-Id", destination = "Destination", concepts = "Concepts", transcript = "Transcript",
    fields = "Fields", attributes = "Attributes" }
  for name, header in pairs(headers) do
    session:setVariable("callrouter_" .. name, step[name])
    session:setVariable("sip_h_X-Callrouter-" .. header, step[name])
  end
end

-- If somebody answers, the call ends with theirs.
local function transfer(step)
  session:sleep(1000 * step.pause)
  session:setVariable("call_timeout", step.ring)
  if step.uri ~= "" then
    session:execute("bridge", ("sofia/%s/%s"):format(profile, step.uri))
  elseif step.scheme == "tel" then
    local keys = step.extension ~= "" and ("{execute_on_answer='send_dtmf ww%s'}"):format(step.extension)
    session:execute("bridge", ("%sloopback/%s/%s"):format(keys or "", step.address, context))
  elseif step.scheme == "queue" then
    session:execute("callcenter", step.address)
  end
end

session:answer()
session:setInputCallback("on_input")
session:setVariable("continue_on_fail", "true")
session:setVariable("hangup_after_bridge", "true")
local caller = encode(session:getVariable("caller_id_number"))
local attributes = session:getVariable("callrouter_form") or "" -- such as attribute_tier=gold
local step = ask(("reference=%s&caller=%s&%s"):format(session:get_uuid(), caller, attributes))

while step and session:ready() do
  local upload
  play(step)
  if step.step == "listen" then
    record(step)
    upload = key == "" and "-F audio=@" .. file
    -- The rest of an extension is read at once, so that no key is lost between two steps.
    if key ~= "" and step.extension_keys:find(key:sub(1, 1), 1, true) and not key:find("#") then
      key = key .. session:getDigits(64, "#", 1000 * step.key_wait)
    end
  elseif step.step == "offer" then
    if key == "" then key = session:getDigits(1, "", 1000 * step.wait) end
  elseif step.step == "collect" then
    if not key:find("#") then key = key .. session:getDigits(64, "#", 1000 * step.wait) end
  elseif step.step == "hang_up" then
    session:hangup()
  else
    brief(step)
    if step.step == "return" then break end -- to the dialplan's next action
    transfer(step)
  end
  -- Keys go in the body, because addresses are logged.
  if session:ready() then step = ask("state=" .. step.state, upload or "-d digit=" .. encode(key)) end
end

os.remove(file)
if not step then session:transfer(rescue, "XML", context) end
