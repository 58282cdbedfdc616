name: interpolated
