"""All of a grid's searches, walking one prefix tree per sentence."""
