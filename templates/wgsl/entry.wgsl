// An axis has room for only 65,535 workgroups, so they lie in rows.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    hidden_zero = id.z;
    let group = id.y * p.groups_across + id.x;
    if group < p.groups {
        run(group);
    }
}
