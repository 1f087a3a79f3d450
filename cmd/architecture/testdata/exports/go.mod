module geminga

go 1.26.0
