module example.com/allot/client/go

go 1.19
