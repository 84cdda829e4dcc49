"""The GLSL of the OpenGL renderer."""

MAX_LIGHTS, TILES_ACROSS = 25, 5

VERTEX = """#version 330
uniform mat4 T_clip_world;
in vec3 in_position, in_normal;
in vec2 in_uv;
in float in_label;
out vec3 position, normal;
out vec2 uv;
flat out float label;
invariant gl_Position;
void main() {
    position = in_position; normal = in_normal; uv = in_uv; label = in_label;
    gl_Position = T_clip_world * vec4(in_position, 1);
}"""

DEPTH_ONLY = """#version 330
void main() {}"""

LABELS = """#version 330
flat in float label;
out vec2 depth_and_label;
void main() { depth_and_label = vec2(1 / gl_FragCoord.w, label); }"""

SURFACE = f"""#version 330
const int MAX_LIGHTS = {MAX_LIGHTS}, TILES = {TILES_ACROSS};
const float PI = 3.14159265, BOUNCE = 0.22;
uniform sampler2D albedo_map, normal_map, environment;
uniform sampler2DShadow shadows;
uniform int light_count, direct_count;
uniform vec4 toward[MAX_LIGHTS];  // w is 1 for a light that casts shadows.
uniform vec3 colours[MAX_LIGHTS], across[MAX_LIGHTS], eye, ambient;
uniform vec4 stage;  // The centre and radius of what the shadow maps cover.
uniform float roughness, texel, far;
uniform bool glows, bumpy, sky;
in vec3 position, normal;
in vec2 uv;
out vec4 pixel;

vec3 radiance(vec3 direction, float level) {{
    vec2 at = vec2(atan(direction.y, direction.x) / 2, acos(clamp(direction.z, -1, 1))) / PI;
    return textureLod(environment, at, level).rgb;
}}

float lit(int i, vec3 point) {{
    vec3 z = toward[i].xyz;
    vec2 at = vec2(dot(point, across[i]), dot(point, cross(z, across[i]))) / stage.w;
    vec2 tile = (clamp(at, -0.99, 0.99) / 2 + 0.5 + vec2(i % TILES, i / TILES)) / TILES;
    float open = textureLod(shadows, vec3(tile, 0.5 - (dot(point, z) + texel) / far / 2), 0);
    return mix(1, open, toward[i].w * (1 - smoothstep(0.8, 1, length(at))));
}}

vec3 shade() {{
    vec3 view = normalize(eye - position), albedo = texture(albedo_map, uv).rgb;
    if (sky) return radiance(-view, 0);
    if (glows) return albedo;
    vec3 n = normalize(normal), point = position + 1.5 * texel * n - stage.xyz;
    if (bumpy) {{
        vec3 a = cross(dFdy(position), n), b = cross(n, dFdx(position)), bump = texture(normal_map, uv).xyz * 2 - 1;
        float turn = sign(dot(a, dFdx(position)));
        vec3 u = turn * (a * dFdx(uv).x + b * dFdy(uv).x), v = turn * (a * dFdx(uv).y + b * dFdy(uv).y);
        n = normalize(bump.x * u / (length(u) + 1e-20) - bump.y * v / (length(v) + 1e-20) + bump.z * n);
    }}
    float facing = max(dot(n, view), 0.02), alpha2 = pow(roughness, 4), mirror_open = 0, mirror_all = 1e-6;
    vec3 diffuse = ambient, glint = vec3(0), mirror = reflect(-view, n);
    for (int i = 0; i < light_count; i++) {{
        float cosine = max(dot(n, toward[i].xyz), 0), open = lit(i, point);
        if (i < direct_count) {{
            vec3 x = 1.1 * texel * across[i], y = cross(toward[i].xyz, x), lifted = point + texel * n;
            open = (open + lit(i, lifted + x) + lit(i, lifted - x) + lit(i, lifted + y) + lit(i, lifted - y)) / 5;
            vec3 halfway = normalize(toward[i].xyz + view);
            float ggx = alpha2 / pow(pow(dot(n, halfway), 2) * (alpha2 - 1) + 1, 2);
            float fresnel = 0.04 + 0.96 * pow(1 - clamp(dot(view, halfway), 0, 1), 5);
            float masking = 0.5 / mix(2 * cosine * facing, cosine + facing, roughness * roughness);
            glint += colours[i] * open * cosine * ggx * fresnel * masking;
            diffuse += colours[i] * open * cosine;
        }} else {{
            // What blocks the sky is itself lit, and is often fruit of a like colour.
            diffuse += colours[i] * cosine * mix(BOUNCE * (0.7 + albedo), vec3(1), open);
            float near = exp(8 * dot(mirror, toward[i].xyz) - 8);
            mirror_open += near * mix(BOUNCE, 1, open);
            mirror_all += near;
        }}
    }}
    float fresnel = 0.04 + 0.9 * pow(1 - roughness, 2) * pow(1 - facing, 5);
    return albedo * diffuse + glint + fresnel * mirror_open / mirror_all * radiance(mirror, 7 * sqrt(roughness) - 1.2);
}}

void main() {{
    vec3 linear = clamp(shade(), 0, 1);
    pixel = vec4(mix(12.92 * linear, 1.055 * pow(linear, vec3(1 / 2.4)) - 0.055, step(0.0031308, linear)), 1);
}}"""
