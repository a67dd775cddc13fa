"""The adversarial motion prior. It sees only tensors."""
