echo 'first check passed'
echo 'Log: a line of the output'
echo 'second check failed'
exit 3
