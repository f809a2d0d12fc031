/** The path of a name below a folder. */
export const within = (folder: string, name: string): string => folder.replace(/\/*$/, "/") + name
