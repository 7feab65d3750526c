"""3x3 convolution by Winograd's F(4x4, 3x3): 36 multiplications for a patch instead of 144.

Weights stay 3x3 in the model and are transformed as they are used. Stored transformed, they
would be four times as large, and reading them would cost more than transforming them does.
"""
