export const A = 1;
fn leave() { exit(3); }
leave();
print("not reached");
