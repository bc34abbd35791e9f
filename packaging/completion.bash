# bash-completion loads this on the first Tab, with the command as it was typed.
eval "$("${1:-lockstep}" completion bash)"
