name: mdrl
