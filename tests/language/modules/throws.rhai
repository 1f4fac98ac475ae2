export let a = 1;
throw "at load";
