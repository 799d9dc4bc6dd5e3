"""The 50 Salads data set (S. Stein and S. J. McKenna, UbiComp 2013), as it was released."""
