module other

go 1.26.0
