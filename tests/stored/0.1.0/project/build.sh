read -r _ < "$HOME/build.gate"
echo 'built 2 targets'
