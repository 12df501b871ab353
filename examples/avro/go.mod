module avro-dedup

go 1.24

require (
	github.com/linkedin/goavro/v2 v2.15.0
	weirlog v0.0.0
)

require github.com/golang/snappy v0.0.1 // indirect

replace weirlog => ../../sdk-guest/go
