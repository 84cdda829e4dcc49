"""Scenes of all nine categories, and of users' own, in kitchens, shops, orchards and studios."""
