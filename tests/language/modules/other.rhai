fn name() { "other" }
export let early = 1;
return;
export let late = 2;
