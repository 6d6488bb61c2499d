module example.com/allot/tests/system/languages/go

go 1.19

require example.com/allot/client/go v0.0.0

replace example.com/allot/client/go => ../../../../client/go
