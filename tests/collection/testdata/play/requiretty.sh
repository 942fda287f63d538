# Acts as sudo does under `Defaults requiretty`.
[ -t 0 ] || { echo "sudo: sorry, you must have a tty to run sudo" >&2; exit 1; }
exec sudo "$@"
