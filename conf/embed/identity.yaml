name: identity
