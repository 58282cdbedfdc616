name: discriminant
