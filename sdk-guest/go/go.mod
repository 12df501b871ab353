module weirlog

go 1.24
