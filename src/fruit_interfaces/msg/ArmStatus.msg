bool simulated
bool confirmed        # a person has allowed motion
string client         # the client that has taken up that confirmation; empty while it is open to any
bool moving           # a goal is being carried out
string mode           # idle, moving, guiding, user_stop, reflex, other or disconnected
string fault          # why confirmation was withdrawn; empty once it is given
string fault_code
uint16 server_version # of the robot's control interface; 0 if unknown
float64 dynamics      # the most that a goal gets
float64 tool_speed
float64 width         # between the fingers; NaN if unknown
string workcell       # the YAML in force
